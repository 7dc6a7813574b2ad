"""korvid inside another trio program. Import these names from `korvid` itself."""
