"""The benchmarks of `rushlight bench`. `import rushlight` never loads them."""
