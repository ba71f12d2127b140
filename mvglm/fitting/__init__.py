"""Maximising a kernel over blocks of data. Arrays only; nothing here prints or warns."""
