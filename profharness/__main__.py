from profharness.cli import main

main()
