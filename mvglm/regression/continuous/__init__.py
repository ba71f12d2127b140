"""The cumulative model of a measurement, with a threshold for each distinct value."""
