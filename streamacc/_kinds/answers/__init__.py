"""Estimators for free answers, whose patterns say who agrees with whom."""
