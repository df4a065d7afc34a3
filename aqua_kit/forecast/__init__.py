"""Forecasts of returns, refitted as time passes."""
