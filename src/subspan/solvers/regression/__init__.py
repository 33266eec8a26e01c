"""The numerical work behind the regression estimators."""
