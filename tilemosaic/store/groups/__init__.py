"""The groups that hold tables: what each array means, and the records that they give back."""
