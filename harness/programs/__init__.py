"""Write programs, with their tokens and right answers worked out."""
