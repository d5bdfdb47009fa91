"""What the bank and the clinic share."""
