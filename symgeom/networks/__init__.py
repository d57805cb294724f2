"""Deep networks: the mean field through depth, and real finite networks to check it against."""
