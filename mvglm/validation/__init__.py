"""How well a fit predicts, and which data it rests on; each family's part is its validation.py."""
