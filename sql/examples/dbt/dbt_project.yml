name: churn_features
version: 1.0.0
profile: churn_features
flags:
  send_anonymous_usage_stats: false
