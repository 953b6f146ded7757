"""Estimators for real values, from the moments of the gaps between predictors."""
