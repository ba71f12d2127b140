"""A model put together: data, kernel and parameter labels. Nothing here prints or warns."""
