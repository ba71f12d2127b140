"""Printed tables and plots."""
