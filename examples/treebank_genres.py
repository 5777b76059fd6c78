"""Make a table for the text classifiers from the English Web Treebank: each sentence with its genre.

Usage: python examples/treebank_genres.py FILE.conllu > genres.csv
"""

import csv
import sys


def main(path: str) -> None:
    table = csv.writer(sys.stdout)
    table.writerow(["text", "label"])
    genre = ""
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            key, _, value = line.strip().partition(" = ")
            if key == "# newdoc id":
                # A document's id starts with its genre, as in `reviews-001325`.
                genre = value.split("-")[0]
            elif key == "# text":
                table.writerow([value, genre])


if __name__ == "__main__":
    main(*sys.argv[1:])
