target_sources(sparsel PRIVATE)
