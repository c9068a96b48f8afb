"""True maps and ratings from many observers of unknown quality."""
