"""Running many trials on one machine. Speed comes from not running instructions, and every shortcut is exact."""
