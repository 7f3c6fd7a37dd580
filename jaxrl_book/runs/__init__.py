"""What a run is before and after it trains: its plan, and its folder."""
