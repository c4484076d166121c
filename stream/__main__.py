from phrasetide.cli.main import main

main()
