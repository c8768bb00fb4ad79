"""The first 9,000 training and 2,000 test digits of MNIST; NOTICE has the credit and the licence."""

from pathlib import Path

FOLDER = Path(__file__).parent
CREDIT = "MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges (CC BY-SA 3.0)"
