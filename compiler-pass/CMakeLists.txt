
add_subdirectory(driver)
