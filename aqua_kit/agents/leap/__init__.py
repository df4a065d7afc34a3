"""VST: a dual loop of miners and evaluators, and leaps over its cycles that are verified before they commit."""
