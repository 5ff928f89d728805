"""KagNet (Lin et al. 2019): multiple choice, from the paths between a question's concepts and each choice's."""
