from symgeom.cli.main import main

main()
