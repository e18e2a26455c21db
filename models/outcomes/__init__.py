"""y given f: one function for each likelihood. The paper's own are one folder up."""
