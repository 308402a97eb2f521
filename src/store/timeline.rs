//! Queries for the page and the metrics.
