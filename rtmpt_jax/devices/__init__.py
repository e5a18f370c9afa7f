"""Run compiled steps on cores or in batches on a GPU. Nothing here knows what the steps do."""
