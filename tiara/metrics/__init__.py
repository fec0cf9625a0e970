"""The paper's measures of consistency, and plots. OpenCV and Matplotlib load only with these modules."""
