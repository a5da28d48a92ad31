"""Routes for recommendations, config and the backtest."""
