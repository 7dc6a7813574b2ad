"""`korvid --bench`: watch load, timed through the real screen."""
