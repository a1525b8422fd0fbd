"""Each cohort's future purchases, from an order log."""
