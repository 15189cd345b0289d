"""Other people's recommenders, trained by their own code on generated data."""
