"""From the IR to a loop nest, which says nothing of any target: order, tiles and scratch."""
