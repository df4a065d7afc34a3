"""From prices as they were given to those that a holder's return follows."""
