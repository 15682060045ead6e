-- 8 features for each row of labels, to predict churned.
-- A row sees only what was known strictly before its as_of.
-- Written by sqlfe.
CREATE VIEW churn_features AS
WITH labels_rows AS (
  SELECT
    labels.customer_id,
    labels.as_of,
    labels.churned,
    customers.customer_id AS _customers_customer_id,
    CAST(labels.as_of AS DATETIME) AS _cutoff,
    customers.plan AS _customers_plan
  FROM labels
  LEFT JOIN customers
    ON customers.customer_id = labels.customer_id
    AND CAST(customers.signed_up_at AS DATETIME) < CAST(labels.as_of AS DATETIME)
), sessions_keys AS (
  SELECT DISTINCT
    customer_id,
    _customers_customer_id,
    _cutoff
  FROM labels_rows
), customers_sessions_rows AS (
  SELECT
    asked.customer_id,
    asked._customers_customer_id,
    asked._cutoff,
    CAST(DATETIME_DIFF(asked._cutoff, CAST(sessions.started_at AS DATETIME), MICROSECOND) AS FLOAT64) / 86400000000 AS days_since_started,
    CAST(sessions.pages AS FLOAT64) AS pages
  FROM sessions_keys AS asked
  JOIN sessions
    ON sessions.customer_id = asked._customers_customer_id AND CAST(sessions.started_at AS DATETIME) < asked._cutoff
), sessions_totals AS (
  SELECT
    customer_id,
    _customers_customer_id,
    _cutoff,
    MIN(days_since_started) AS days_since_last_sessions,
    AVG(CASE WHEN days_since_started <= 30 THEN pages END) AS mean_sessions_pages_last_30d
  FROM customers_sessions_rows
  GROUP BY
    customer_id,
    _customers_customer_id,
    _cutoff
), tickets_keys AS (
  SELECT DISTINCT
    customer_id,
    _customers_customer_id,
    _cutoff
  FROM labels_rows
), customers_tickets_rows AS (
  SELECT
    asked.customer_id,
    asked._customers_customer_id,
    asked._cutoff,
    tickets.tone,
    tickets.topic
  FROM tickets_keys AS asked
  JOIN tickets
    ON tickets.customer_id = asked._customers_customer_id AND CAST(tickets.opened_at AS DATETIME) < asked._cutoff
), tickets_tone_angry_totals AS (
  SELECT
    customer_id,
    _customers_customer_id,
    _cutoff,
    CAST(COUNT(*) AS FLOAT64) AS count_tickets_tone_angry
  FROM customers_tickets_rows
  WHERE
    tone = 'angry'
  GROUP BY
    customer_id,
    _customers_customer_id,
    _cutoff
), tickets_topic_counts AS (
  SELECT
    customer_id,
    _customers_customer_id,
    _cutoff,
    SUBSTRING(MIN(CAST(9000000000000000 - __n1 AS STRING) || __value), 17) AS mode_tickets_topic
  FROM (
    SELECT
      customer_id,
      _customers_customer_id,
      _cutoff,
      topic AS __value,
      NULLIF(COUNT(*), 0) AS __n1
    FROM customers_tickets_rows
    WHERE
      topic IS NOT NULL
    GROUP BY
      customer_id,
      _customers_customer_id,
      _cutoff,
      topic
  ) AS tally
  GROUP BY
    customer_id,
    _customers_customer_id,
    _cutoff
), orders_keys AS (
  SELECT DISTINCT
    customer_id,
    _customers_customer_id,
    _cutoff
  FROM labels_rows
), customers_orders_rows AS (
  SELECT
    asked.customer_id,
    asked._customers_customer_id,
    asked._cutoff,
    orders.order_id,
    CAST(DATETIME_DIFF(asked._cutoff, CAST(orders.ordered_at AS DATETIME), MICROSECOND) AS FLOAT64) / 86400000000 AS days_since_ordered,
    CAST(orders.amount AS FLOAT64) AS amount
  FROM orders_keys AS asked
  JOIN orders
    ON orders.customer_id = asked._customers_customer_id AND CAST(orders.ordered_at AS DATETIME) < asked._cutoff
), order_lines_keys AS (
  SELECT DISTINCT
    customer_id,
    _customers_customer_id,
    _cutoff,
    order_id
  FROM customers_orders_rows
), order_lines_rows AS (
  SELECT
    asked.customer_id,
    asked._customers_customer_id,
    asked._cutoff,
    asked.order_id,
    CAST(order_lines.discount AS FLOAT64) AS discount
  FROM order_lines_keys AS asked
  JOIN order_lines
    ON order_lines.order_id = asked.order_id
), order_lines_totals AS (
  SELECT
    customer_id,
    _customers_customer_id,
    _cutoff,
    order_id,
    MAX(discount) AS max_order_lines_discount
  FROM order_lines_rows
  GROUP BY
    customer_id,
    _customers_customer_id,
    _cutoff,
    order_id
), orders_values AS (
  SELECT
    customers_orders_rows.*,
    order_lines_totals.max_order_lines_discount AS max_order_lines_discount_2
  FROM customers_orders_rows
  LEFT JOIN order_lines_totals
    ON order_lines_totals.customer_id = customers_orders_rows.customer_id
    AND order_lines_totals._customers_customer_id = customers_orders_rows._customers_customer_id
    AND order_lines_totals._cutoff = customers_orders_rows._cutoff
    AND order_lines_totals.order_id = customers_orders_rows.order_id
), orders_totals AS (
  SELECT
    customer_id,
    _customers_customer_id,
    _cutoff,
    CAST(COUNT(CASE WHEN days_since_ordered <= 90 THEN 1 END) AS FLOAT64) AS count_orders_last_90d,
    (ARRAY_AGG(amount IGNORE NULLS ORDER BY amount)[SAFE_OFFSET(DIV(COUNT(amount) - 1, 2))] + ARRAY_AGG(amount IGNORE NULLS ORDER BY amount)[SAFE_OFFSET(DIV(COUNT(amount), 2))]) / 2 AS median_orders_amount,
    AVG(max_order_lines_discount_2) AS mean_orders_max_order_lines_discount
  FROM orders_values
  GROUP BY
    customer_id,
    _customers_customer_id,
    _cutoff
)
SELECT
  labels_rows.customer_id,
  labels_rows.as_of,
  labels_rows.churned,
  -- The days since the latest row of sessions.
  sessions_totals.days_since_last_sessions AS days_since_last_session,
  -- The mean pages of sessions in the last 30 days.
  sessions_totals.mean_sessions_pages_last_30d AS pages_per_session_30d,
  -- The number of tickets where tone is 'angry'.
  COALESCE(tickets_tone_angry_totals.count_tickets_tone_angry, 0) AS angry_tickets,
  -- The commonest topic among tickets.
  tickets_topic_counts.mode_tickets_topic AS usual_ticket_topic,
  -- The number of orders in the last 90 days.
  COALESCE(orders_totals.count_orders_last_90d, 0) AS orders_90d,
  -- The median amount of orders.
  orders_totals.median_orders_amount AS median_order_amount,
  -- The mean, over orders, of the highest discount of order_lines.
  orders_totals.mean_orders_max_order_lines_discount AS mean_best_discount,
  -- The column customers.plan.
  labels_rows._customers_plan AS customer_plan
FROM labels_rows
LEFT JOIN sessions_totals
  ON sessions_totals.customer_id = labels_rows.customer_id
  AND sessions_totals._customers_customer_id = labels_rows._customers_customer_id
  AND sessions_totals._cutoff = labels_rows._cutoff
LEFT JOIN tickets_tone_angry_totals
  ON tickets_tone_angry_totals.customer_id = labels_rows.customer_id
  AND tickets_tone_angry_totals._customers_customer_id = labels_rows._customers_customer_id
  AND tickets_tone_angry_totals._cutoff = labels_rows._cutoff
LEFT JOIN tickets_topic_counts
  ON tickets_topic_counts.customer_id = labels_rows.customer_id
  AND tickets_topic_counts._customers_customer_id = labels_rows._customers_customer_id
  AND tickets_topic_counts._cutoff = labels_rows._cutoff
LEFT JOIN orders_totals
  ON orders_totals.customer_id = labels_rows.customer_id
  AND orders_totals._customers_customer_id = labels_rows._customers_customer_id
  AND orders_totals._cutoff = labels_rows._cutoff;
