from crowdfield.cli import main

main()
