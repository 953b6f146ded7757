"""What watches a domain over time, and adds what it finds to the leading record."""
