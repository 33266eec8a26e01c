def anomalies(): 
    """x"""
