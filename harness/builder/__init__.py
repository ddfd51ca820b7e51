"""Write small programs by hand, with tokens and right answers worked out for you."""
