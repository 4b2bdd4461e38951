"""The results of campaigns: storing them, and reporting on them."""
