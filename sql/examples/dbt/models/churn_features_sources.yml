version: 2
sources:
- name: churn_features_inputs
  schema: '{{ target.schema }}'
  quoting:
    database: true
    schema: true
    identifier: true
  tables:
  - name: customers
  - name: labels
  - name: order_lines
  - name: orders
  - name: products
  - name: sessions
  - name: tickets
