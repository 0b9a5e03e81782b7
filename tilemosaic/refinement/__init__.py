"""DA-ICM, deblurring and the choice of their parameters. Pure functions on arrays."""
