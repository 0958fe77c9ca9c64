# Teaches starter-dag from a few thousand GQA questions. Once the validation rows have chosen the epochs, it learns them too.
refit: true
