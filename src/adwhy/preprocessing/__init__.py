"""Convert rows to the arrays that scorers read: words, images, video frames and fields."""
