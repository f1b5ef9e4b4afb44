from ros_site import table as table
