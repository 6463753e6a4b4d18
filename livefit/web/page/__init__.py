"""The live page: its files, and the calls that it repeats. Those are no public interface."""
