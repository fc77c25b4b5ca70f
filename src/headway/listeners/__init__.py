"""Listeners that come with Headway."""
