import runpy

if __name__ == "__main__":
    runpy.run_module("jaxrl_book.train", run_name="__main__")
