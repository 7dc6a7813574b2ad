from korvid.cli import main

main()
