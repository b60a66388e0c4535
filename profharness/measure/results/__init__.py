"""Checking what a case computes: scenarios give values, one loop runs both sides, and oracles decide."""
