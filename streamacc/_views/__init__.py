"""What people and Prometheus are shown: the terminal, the pages, the scrape and the CSV."""
