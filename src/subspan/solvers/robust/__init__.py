"""Low rank under outliers: a reweighted factor model, and principal component pursuit."""
